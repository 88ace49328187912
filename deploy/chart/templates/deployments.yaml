{{- range $service, $values := .Values.services }}
{{- $it := list $ $service }}
{{- /* Each volume, by the folder that it appears as. */}}
{{- $secrets := dict "tls" (include "quittance.tlsSecret" $it) }}
{{- $_ := set $secrets "principals" ($.Values.secrets.principals | default (printf "%s-principals" $.Release.Name)) }}
{{- if eq $service "signer" }}
{{- $_ := set $secrets "signing-keys" ($.Values.secrets.signingKeys | default (printf "%s-signing-keys" $.Release.Name)) }}
{{- else if $.Values.secrets.databaseCa }}
{{- $_ := set $secrets "database-ca" $.Values.secrets.databaseCa }}
{{- end }}
{{- if and (eq $service "payments") $.Values.secrets.stripe }}
{{- $_ := set $secrets "stripe" $.Values.secrets.stripe }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "quittance.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  minReadySeconds: {{ $.Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "quittance.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "quittance.selector" $it | nindent 8 }}
      annotations:
        checksum/settings: {{ sha256sum $.Values.settings }}
        {{- with $.Values.telemetry.metricsPort }}
        prometheus.io/scrape: "true"
        prometheus.io/scheme: {{ ternary "https" "http" $.Values.telemetry.metricsTls }}
        prometheus.io/port: {{ quote . }}
        {{- end }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "quittance.pod" $ | nindent 6 }}
      # The notice, and then up to 20 s for open calls.
      terminationGracePeriodSeconds: {{ add $.Values.stopNoticeSeconds 30 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "quittance.selector" $it | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $service }}
          {{- include "quittance.container" $ | nindent 10 }}
          args: [serve, {{ $service }}, --settings, /run/quittance/settings/quittance.toml]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: QUITTANCE_LISTEN, value: {{ quote $.Values.listen }}}
            - {name: QUITTANCE_PORT, value: "7400"}
            - {name: QUITTANCE_HEALTH_PORT, value: "7500"}
            - {name: QUITTANCE_STOP_NOTICE, value: {{ $.Values.stopNoticeSeconds }}s}
            - {name: QUITTANCE_PRINCIPALS, value: /run/quittance/principals/principals.toml}
            - {name: QUITTANCE_TLS__CERTIFICATE, value: /run/quittance/tls/tls.crt}
            - {name: QUITTANCE_TLS__KEY, value: /run/quittance/tls/tls.key}
            - {name: QUITTANCE_TLS__CA, value: /run/quittance/tls/ca.crt}
            - {name: QUITTANCE_REQUIRE_CLIENT_CERTIFICATE, value: {{ quote $values.requireClientCertificate }}}
            {{- if eq $service "signer" }}
            - {name: QUITTANCE_SIGNING_KEYS, value: /run/quittance/signing-keys/signing-keys.toml}
            {{- else }}
            {{- include "quittance.databaseEnv" $it | nindent 12 }}
            {{- end }}
            {{- if eq $service "admission" }}
            {{- range list "payments" "verification" "signer" }}
            - name: QUITTANCE_PEERS__{{ upper . }}
              value: https://{{ $.Release.Name }}-{{ . }}.{{ $.Release.Namespace }}.svc:{{ include "quittance.port" . }}
            {{- end }}
            {{- end }}
            {{- with $.Values.telemetry }}
            - {name: QUITTANCE_TELEMETRY__LOG_FORMAT, value: {{ quote .logFormat }}}
            - {name: QUITTANCE_TELEMETRY__TRACE_SAMPLE_RATIO, value: {{ quote .traceSampleRatio }}}
            - {name: QUITTANCE_TELEMETRY__METRICS_TLS, value: {{ quote .metricsTls }}}
            {{- with .otlpEndpoint }}
            - {name: QUITTANCE_TELEMETRY__OTLP_ENDPOINT, value: {{ quote . }}}
            {{- end }}
            {{- with .metricsPort }}
            - name: QUITTANCE_TELEMETRY__METRICS_LISTEN
              value: "{{ printf (contains ":" $.Values.listen | ternary "[%s]" "%s") $.Values.listen }}:{{ . }}"
            {{- end }}
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ include "quittance.port" $service }}}
            - {name: health, containerPort: 7500}
            {{- with $.Values.telemetry.metricsPort }}
            - {name: metrics, containerPort: {{ . }}}
            {{- end }}
          startupProbe:
            grpc: {port: 7500, service: liveness}
            periodSeconds: 2
            failureThreshold: 150
          # A pod whose database is away is not ready, but a restart would not help it.
          livenessProbe:
            grpc: {port: 7500, service: liveness}
            timeoutSeconds: 5
          readinessProbe:
            grpc: {port: 7500}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson $values.resources }}
          volumeMounts:
            {{- range append (keys $secrets | sortAlpha) "settings" }}
            - {name: {{ . }}, mountPath: /run/quittance/{{ . }}, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ $.Release.Name }}-settings}
        {{- range $folder, $secret := $secrets }}
        {{- include "quittance.secretVolume" (list $folder $secret) | nindent 8 }}
        {{- end }}
{{- end }}
