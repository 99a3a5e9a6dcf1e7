# A Prometheus rule file. berth shares its metrics' names with kube-scheduler, so every rule names the job.
groups:
  - name: berth
    rules:
      - alert: BerthHasNoLeader
        expr: absent(leader_election_master_status{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of berth leads, so none of its pods are scheduled.
          description: Check that its pods run, and what their /readyz answers.
      - alert: BerthIsOutOfSync
        expr: berth_synced{job="berth"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot watch the cluster, and schedules nothing meanwhile."
          description: Its log names the resource and the API server's answer.
      - alert: BerthProfileIsNotReady
        expr: max by (profile) (berth_profile_ready{job="berth"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The current spec of {{ $labels.profile }} is not in effect.
          description: "`kubectl describe schedulerprofile {{ $labels.profile }}` says why."
      - alert: BerthPodsAreUnschedulable
        expr: max by (profile, plugin) (berth_unschedulable_pods{job="berth"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.plugin }} has kept pods of {{ $labels.profile }} waiting for half an hour."
          description: "`berth explain -A` says which pods, and what would let them in. So does the profile's status."
      - alert: BerthAttemptsFail
        expr: |
          sum by (profile) (rate(scheduler_schedule_attempts_total{job="berth", result="error"}[5m]))
            > 0.05 * sum by (profile) (rate(scheduler_schedule_attempts_total{job="berth"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of the attempts of {{ $labels.profile }} end in an error.
          description: The pods' PodScheduled condition gives the error.
      - alert: BerthNodesAreOverfilled
        expr: sum(increase(berth_overfilled_nodes_total{job="berth"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: berth and another scheduler have handed out the same room on a node.
          description: Events with the reason NodeOverfilled name the node. The guard prevents this while it judges.
      - alert: BerthRequestsFail
        expr: |
          sum(rate(rest_client_requests_total{job="berth", code=~"401|403|429|5..|<error>"}[5m]))
            > 0.1 * sum(rate(rest_client_requests_total{job="berth"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 10% of berth's requests to the API server fail.
          description: 401 and 403 point to its ServiceAccount, the others to the API server.
