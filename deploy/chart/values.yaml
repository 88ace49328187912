image:
  # What you built from deploy/Dockerfile and pushed.
  repository: quittance
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The chart refers to Secrets, and never makes one. An empty name stands for the one in the comment.
secrets:
  # RELEASE-database: a PostgreSQL URL under each of the keys admission, payments and verification.
  database: ""
  # None: a Secret whose ca.crt vouches for PostgreSQL, if no public authority does.
  databaseCa: ""
  # RELEASE-principals: principals.toml.
  principals: ""
  # RELEASE-signing-keys: signing-keys.toml. Only the signer mounts it.
  signingKeys: ""
  # None: a Secret of Stripe keys. Only payments mounts it, with each key at /run/quittance/stripe/NAME.
  stripe: ""

# A service's tlsSecret holds tls.crt, tls.key and ca.crt, and is RELEASE-SERVICE-tls by default.
services:
  admission:
    replicas: 2
    tlsSecret: ""
    requireClientCertificate: false
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      # Above the 512 MiB of `max_bytes_in_flight`, with room for copies.
      limits: {memory: 2Gi}
    env: []
  payments:
    replicas: 2
    tlsSecret: ""
    requireClientCertificate: false
    resources:
      requests: {cpu: 250m, memory: 128Mi}
      limits: {memory: 512Mi}
    env: []
  verification:
    replicas: 2
    tlsSecret: ""
    requireClientCertificate: false
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      limits: {memory: 4Gi}
    # The default is one worker for each of the node's cores, which could pass the memory limit.
    env:
      - {name: QUITTANCE_VERIFICATION__WORKERS, value: "2"}
  signer:
    replicas: 2
    tlsSecret: ""
    requireClientCertificate: true
    resources:
      requests: {cpu: 250m, memory: 64Mi}
      limits: {memory: 256Mi}
    env: []

# The text of quittance.toml, for all four services. A change restarts them one pod at a time.
settings: ""

telemetry:
  # Prometheus metrics, at /metrics. 0 turns the port off.
  metricsPort: 9464
  # Serves them with the pod's certificate, which Prometheus must then trust.
  metricsTls: false
  # Where traces and metrics are sent, such as http://collector.monitoring.svc:4317.
  otlpEndpoint: ""
  traceSampleRatio: 0.01
  logFormat: json

networkPolicy:
  enabled: true
  # Who may reach admission, payments and verification. By default, the pods of this namespace.
  clients:
    - podSelector: {}
  # Who may reach the metrics ports.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# "::" in an IPv6 cluster. $(POD_IP) works too, but not with `kubectl port-forward`.
listen: 0.0.0.0
# How long a pod that was told to stop works on, while its clients move to other pods.
stopNoticeSeconds: 5
# How long a new pod serves before an old one goes. It must outlast the cluster's DNS cache.
minReadySeconds: 35

podAnnotations: {}
nodeSelector: {}
tolerations: []
