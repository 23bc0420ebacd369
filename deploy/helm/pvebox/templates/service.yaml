{{- range .Values.groups }}
{{- $this := dict "root" $ "group" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pvebox.name" $this }}
  labels: {{- include "pvebox.labels" $this | nindent 4 }}
spec:
  selector: {{- include "pvebox.selector" $this | nindent 4 }}
  # The status page matters most while passes fail.
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9841, targetPort: http}
{{- end }}
