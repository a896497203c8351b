# SPDX-License-Identifier: GPL-2.0
# The only devices that scripts/vm uses. Leaving out the rest shortens QEMU's build.
CONFIG_Q35=y
CONFIG_PCI_BRIDGE=y
CONFIG_PCIE_PORT=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_9P=y
CONFIG_VIRTIO_SERIAL=y
