{{- range $group := .Values.groups }}
{{- $this := dict "root" $ "group" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pvebox.name" $this }}
  labels: {{- include "pvebox.labels" $this | nindent 4 }}
spec:
  # A cluster has one writer, during an upgrade too.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "pvebox.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pvebox.labels" $this | nindent 8 }}
      annotations:
        checksum/config: {{ include "pvebox.config" $this | sha256sum | quote }}
        {{- with $.Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # They would add variables that start with PVEBOX_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $group $key | default (get $.Values $key) }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: pvebox
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [sync]
          env:
            - {name: PVEBOX_LISTEN, value: ":9841"}
            {{- with $.Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 9841}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{- .resources | default $.Values.resources | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/pvebox, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- with $.Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "pvebox.name" $this }}
        - name: secrets
          secret:
            secretName: {{ .existingSecret | default $.Values.existingSecret | quote }}
            defaultMode: 288 # 0440
        {{- with $.Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
