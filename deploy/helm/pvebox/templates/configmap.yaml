{{- include "pvebox.check" . }}
{{- $_ := required "set groups: the chart's values.yaml has an example" (.Values.groups | default nil) }}
{{- range .Values.groups }}
{{- $this := dict "root" $ "group" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pvebox.name" $this }}
  labels: {{- include "pvebox.labels" $this | nindent 4 }}
data:
  config.yaml: | {{- include "pvebox.config" $this | nindent 4 }}
{{- end }}
