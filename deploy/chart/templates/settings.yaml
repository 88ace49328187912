apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "quittance.metadata" (list . "settings") | nindent 2 }}
data:
  quittance.toml: {{ toJson .Values.settings }}
