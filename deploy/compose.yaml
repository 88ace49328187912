# Quittance and PostgreSQL on one machine. docs/deployment.md has the three commands that start it.
name: quittance

services:
  quittance:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [up, --data, /data, --listen, 0.0.0.0]
    environment:
      # PostgreSQL is reachable on this project's private network only.
      QUITTANCE_DATABASE: postgres://quittance@postgres/quittance?sslmode=disable
      PGPASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
    user: ${DATA_OWNER:?set it in deploy/.env, as UID:GID}
    volumes:
      - ../quittance-data:/data:ro
    ports:
      - 127.0.0.1:7400-7402:7400-7402
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 50s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: quittance
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, quittance]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
