# A VM for building kernels. Check it with: pvebox definition validate FILE
apiVersion: vmanyware.dev/v1
kind: Environment
metadata:
  name: kernel-lab
  description: Build and test Linux kernels
spec:
  # definitions.images in pvebox's config maps this to a template.
  image: debian-12
  resources:
    cpu: 4
    memoryMiB: 8192
    diskGiB: 64
  provisioning:
    cloudInit: true
    sshAuthorizedKeys:
      # Replace this demonstration key with your own public key.
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJA8wrhZbMLmsFlTleHpu3fgXABVklwt57KcpBJO9gIJ demo@example.net
    packages:
      - build-essential
      - bc
      - bison
      - flex
      - git
      - libelf-dev
      - libssl-dev
  lifecycle:
    snapshotAfterProvisioning: true
