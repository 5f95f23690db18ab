# A Prometheus rule file, with one group for each controller. It also works without the chart.
groups:
  - name: autoscaler-nodes
    rules:
      - alert: NodeAutoscalerNotDeciding
        expr: absent(time() - cluster_autoscaler_last_activity{activity="mainSuccessful"} < 300)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No replica has finished a loop for five minutes. /health-check and the log say why." }
      - alert: NodeAutoscalerClusterUnhealthy
        expr: cluster_autoscaler_cluster_safe_to_autoscale == 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "So many nodes are unready that scaling has stopped." }
      - alert: NodeAutoscalerScaleUpsFailing
        expr: increase(cluster_autoscaler_failed_scale_ups_total[15m]) > 0
        for: 20m
        labels: { severity: warning }
        annotations: { summary: "Groups keep failing to grow: {{ $labels.reason }}." }
      - alert: NodeAutoscalerPodsPending
        expr: cluster_autoscaler_unschedulable_pods_count{type="unschedulable"} > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Pods have been pending for half an hour. `autoscaler explain pod/NAME` says why." }
      - alert: NodeAutoscalerLeftPaused
        expr: cluster_autoscaler_paused == 1
        for: 6h
        labels: { severity: warning }
        annotations: { summary: "The ConfigMap autoscaler-pause has stopped {{ $labels.what }} for six hours." }
  - name: autoscaler-vertical
    rules:
      - alert: VerticalRecommenderStalled
        expr: absent(increase(vpa_recommender_execution_latency_seconds_count{step="total"}[10m]) > 0)
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Recommendations are no longer refreshed." }
      - alert: VerticalUpdaterStalled
        expr: absent(increase(vpa_updater_execution_latency_seconds_count{step="total"}[10m]) > 0)
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Running pods are no longer resized." }
  - name: autoscaler-federation
    rules:
      - alert: FederationNotReconciling
        expr: absent(federation_hub_in_sync == 1)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No replica is following the federated HPAs. Members keep their last shares." }
      - alert: FederationMemberDown
        expr: federation_member_up == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The member {{ $labels.member }} does not answer." }
      - alert: FederationMayOvershoot
        expr: federation_possible_overshoot_replicas > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "The members' maxima together may exceed a federated HPA's." }
