config:
  netbox: {url: "https://netbox.example.net"}
  api_token_file: /secrets/api-token
  push: {allow: [configure, power]}
groups:
  - name: europe
    clusters:
      - {name: fra1, url: pve1.fra1.example.net, token_file: /secrets/fra1-token}
      - {name: ams1, url: pve1.ams1.example.net, token_file: /secrets/ams1-token}
  - name: asia
    existingSecret: pvebox-asia
    config:
      push: {allow: []}
    clusters:
      - {name: sin1, url: pve1.sin1.example.net, token_file: /secrets/sin1-token}
serviceMonitor: {enabled: true}
