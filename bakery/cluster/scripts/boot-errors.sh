#!/bin/bash
# Fails, and shows cloud-init's last words, if the first boot had errors. It takes no inputs.
result=/run/cloud-init/result.json

if ! tr -d ' \n' <$result | grep -q '"errors":\[\]'; then
    echo "The end of /var/log/cloud-init-output.log:"
    sudo tail -n 15 /var/log/cloud-init-output.log
    cat $result
    exit 1
fi
