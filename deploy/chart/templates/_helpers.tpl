{{/* Most helpers take a list: the root context, and a service's name. */}}

{{- define "quittance.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "quittance.port" -}}
{{ get (dict "admission" 7400 "payments" 7401 "verification" 7402 "signer" 7403) . }}
{{- end }}

{{- define "quittance.selector" -}}
app.kubernetes.io/name: quittance
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "quittance.metadata" -}}
name: {{ include "quittance.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "quittance.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* What every pod has, from the root context. Service links would pose as QUITTANCE_ settings. */}}
{{- define "quittance.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* What every container has, from the root context. */}}
{{- define "quittance.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [quittance]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A volume, from its name and its Secret's. Its mode lets the pod's group read it, and nobody else. */}}
{{- define "quittance.secretVolume" -}}
- name: {{ first . }}
  secret: {secretName: {{ last . | quote }}, defaultMode: 288}
{{- end }}

{{- define "quittance.tlsSecret" -}}
{{ (get (first .).Values.services (last .)).tlsSecret | default (printf "%s-tls" (include "quittance.name" .)) }}
{{- end }}

{{- define "quittance.databaseEnv" -}}
{{- $root := first . -}}
- name: QUITTANCE_DATABASE
  valueFrom:
    secretKeyRef:
      name: {{ $root.Values.secrets.database | default (include "quittance.name" (list $root "database")) }}
      key: {{ last . }}
{{- if $root.Values.secrets.databaseCa }}
- {name: PGSSLROOTCERT, value: /run/quittance/database-ca/ca.crt}
{{- end }}
{{- end }}
