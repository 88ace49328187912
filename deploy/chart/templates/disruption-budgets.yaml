{{- range $service, $_ := .Values.services }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "quittance.metadata" (list $ $service) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "quittance.selector" (list $ $service) | nindent 6 }}
{{- end }}
