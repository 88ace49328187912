{{- $services := list "admission" "payments" "verification" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "quittance.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    # If it fails, no pod is replaced.
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "quittance.selector" (list . "migrate") | nindent 8 }}
    spec:
      {{- include "quittance.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        {{- range $services }}
        - name: {{ . }}
          {{- include "quittance.container" $ | nindent 10 }}
          args: [migrate, {{ . }}]
          env:
            {{- include "quittance.databaseEnv" (list $ .) | nindent 12 }}
            {{- with (get $.Values.services .).env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            # The URL may name the service's certificate, to show to PostgreSQL.
            - {name: {{ . }}-tls, mountPath: /run/quittance/tls, readOnly: true}
            {{- if $.Values.secrets.databaseCa }}
            - {name: database-ca, mountPath: /run/quittance/database-ca, readOnly: true}
            {{- end }}
        {{- end }}
      volumes:
        {{- range $services }}
        {{- include "quittance.secretVolume" (list (printf "%s-tls" .) (include "quittance.tlsSecret" (list $ .))) | nindent 8 }}
        {{- end }}
        {{- with .Values.secrets.databaseCa }}
        {{- include "quittance.secretVolume" (list "database-ca" .) | nindent 8 }}
        {{- end }}
