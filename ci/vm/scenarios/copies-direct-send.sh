# shellcheck shell=bash
# Each front's long transfers cross a faulty cable straight from the sender's pages.
# guests: a+b
# timeout: 1200
survives_faults_by direct_send send
