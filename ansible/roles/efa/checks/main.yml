---
checks:
  - name: libfabric lists the efa provider
    run: |
      fi_info -l >providers
      grep -q '^efa:' providers || fail "libfabric has no efa provider, only: $(grep -v '^ ' providers | xargs)"
      record libfabric "$(fi_info --version | sed -n 's/^libfabric: //p')"

  - name: an MPI program runs
    run: |
      mpicc ranks.c -o ranks
      mpirun -np 2 --oversubscribe --bind-to none ./ranks | tee ranks.out
      grep -q 'over 2 ranks' ranks.out || fail "the two ranks did not meet"
      record mpi "$(mpirun --version | sed -n 1p)"

  - name: the limits files lift memlock
    run: |
      # The last line for everyone wins, as in pam_limits.
      for kind in soft hard; do
        limit=$(cat /etc/security/limits.conf /etc/security/limits.d/*.conf |
          awk -v kind=$kind '$1 == "*" && ($2 == "-" || $2 == kind) && $3 == "memlock" { last = $4 } END { print last }')
        [ "$limit" = unlimited ] || fail "the $kind memlock limit is ${limit:-not set}"
      done

  - name: memlock is unlimited in a new login
    needs: [memlock]
    run: |
      [ "$(ulimit -l)" = unlimited ] || fail "memlock is $(ulimit -l) KiB"

  - name: ptrace is allowed
    needs: [kernel]
    run: |
      scope=/proc/sys/kernel/yama/ptrace_scope
      [ ! -e $scope ] || [ "$(cat $scope)" = 0 ] || fail "kernel.yama.ptrace_scope is $(cat $scope)"

  - name: libfabric opens an EFA device
    needs: [efa]
    run: fi_info -p efa -t FI_EP_RDM
