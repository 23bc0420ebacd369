// Package services has the stories of HA, replication, backup jobs, firewalls and SDN.
package services
