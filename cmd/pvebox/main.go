// Command pvebox keeps Proxmox VE and NetBox in agreement.
package main

import (
	"context"
	"os"

	"pvebox/internal/cli"
)

func main() { os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }
