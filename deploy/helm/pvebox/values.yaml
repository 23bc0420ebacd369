image:
  # Build the Dockerfile, and push it where your cluster can pull it.
  repository: pvebox
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you made. Each of its keys is a file in /secrets, and a new
# token in it is used without a restart.
existingSecret: pvebox

# pvebox's config file, without "clusters" and "listen". It goes into a
# ConfigMap, so the chart refuses a credential written in it.
config:
  netbox:
    url: ""
    token_file: /secrets/netbox-token
  # api_token_file: /secrets/api-token           # the status page needs it
  # webhook_secret_file: /secrets/webhook-secret

# One Deployment and one Service for each group. A group may also have its own
# config (merged over the one above), existingSecret, resources, nodeSelector,
# tolerations and affinity.
groups: []
#  - name: europe
#    clusters:
#      - name: fra1
#        urls: [pve1.fra1.example.net, pve2.fra1.example.net]
#        token_file: /secrets/fra1-token
#        ca_file: /secrets/fra1-ca.pem

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
# Such as HTTPS_PROXY or TZ.
extraEnv: []
# Such as a volume for secrets_dir.
extraVolumes: []
extraVolumeMounts: []
