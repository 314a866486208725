# shellcheck shell=bash
# Each front's long transfers cross a faulty cable with a copy on each host.
# guests: a+b
# timeout: 1200
survives_faults_by placed place
