{{- if .Values.networkPolicy.enabled }}
{{- range $service, $_ := .Values.services }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "quittance.metadata" (list $ $service) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "quittance.selector" (list $ $service) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: grpc}]
      from:
        - podSelector:
            matchLabels:
              {{- include "quittance.selector" (list $ "admission") | nindent 14 }}
        {{- if and (ne $service "signer") $.Values.networkPolicy.clients }}
        {{- toYaml $.Values.networkPolicy.clients | nindent 8 }}
        {{- end }}
    {{- /* An empty `from` would let everyone in. */}}
    {{- if and $.Values.telemetry.metricsPort $.Values.networkPolicy.scrapers }}
    - ports: [{port: metrics}]
      from: {{ toJson $.Values.networkPolicy.scrapers }}
    {{- end }}
{{- end }}
{{- end }}
