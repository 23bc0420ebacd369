# Runs pvebox beside netbox-docker, on that project's network.
#
#   cp pvebox.env.example pvebox.env    # and fill it in
#   docker compose run --rm --build pvebox setup --url http://pvebox:9841    # shows the NetBox token
#   docker compose up -d
name: pvebox

services:
  pvebox:
    build: ../..
    image: pvebox
    pull_policy: build
    env_file: pvebox.env
    # For the settings that have no variable:
    # volumes: ["./config:/etc/pvebox:ro"]
    ports: ["127.0.0.1:9841:9841"]
    networks: [netbox]
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  netbox:
    external: true
    # "docker network ls" shows the name, which follows netbox-docker's folder.
    name: ${NETBOX_NETWORK:-netbox-docker_default}
