{{- range $service, $_ := .Values.services }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "quittance.metadata" (list $ $service) | nindent 2 }}
spec:
  # The name resolves to every ready pod. Behind one address, a gRPC client would stick to one pod.
  clusterIP: None
  selector:
    {{- include "quittance.selector" (list $ $service) | nindent 4 }}
  ports:
    - {name: grpc, port: {{ include "quittance.port" $service }}}
    {{- with $.Values.telemetry.metricsPort }}
    - {name: metrics, port: {{ . }}}
    {{- end }}
{{- end }}
