#!/bin/sh
# The first process of a local instance, which has it as /run/local-cloud/boot. It takes no inputs.

# Nothing in an instance may reach a metadata address, whatever machine this runs on.
ip route add unreachable 169.254.0.0/16
# On EC2, cloud-init reads user data again at every boot.
rm -f /var/lib/cloud/instance/obj.pkl
exec /sbin/init
