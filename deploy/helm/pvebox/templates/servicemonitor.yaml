{{- if .Values.serviceMonitor.enabled }}
{{- $this := dict "root" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pvebox.release" . }}
  labels: {{- include "pvebox.labels" $this | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # Gives job="pvebox", which the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "pvebox.selector" $this | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
