apiVersion: v2
name: pvebox
description: Keeps Proxmox VE and NetBox in agreement
type: application
version: 0.1.0
appVersion: "0.1.0"
