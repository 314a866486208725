# shellcheck shell=bash
# Each front's long transfers cross a faulty cable with no copy.
# guests: a+b
# timeout: 1200
survives_faults_by direct_receive on
