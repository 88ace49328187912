# `promtool test rules alerts.test.yml`: each alert fires on its fault, and on nothing near it.
rule_files: [alerts.yml]
tests:
  - name: faults
    interval: 1m
    input_series:
      - {series: 'up{job="quittance", instance="a"}', values: 0x30}
      - {series: 'quittance_healthy{component="payments", instance="a"}', values: 0x30}
      - {series: 'quittance_healthy{component="payments", instance="b"}', values: 1x30}
      - {series: 'quittance_step_failures_total{step="sign"}', values: 0+10x30}
      - {series: 'quittance_step_duration_seconds_count{step="sign"}', values: 0+100x30}
      - {series: quittance_operations_stuck, values: 2x30}
      - {series: 'quittance_operations_oldest_age_seconds{state="finalizing"}', values: 3000+60x30}
      - {series: 'quittance_decisions_total{decision="deny", guard="hash_agreement"}', values: 0x27 1 1 1}
      - {series: 'quittance_seller_not_allowed_total{tenant="t", seller="s"}', values: 0+6x30}
      - {series: 'quittance_seller_duration_seconds_count{tenant="t", seller="s"}', values: 0+10x30}
      - {series: 'quittance_refusals_total{reason="OVERLOADED"}', values: 0+5x30}
      - {series: 'quittance_step_duration_seconds_bucket{step="commit", le="1"}', values: 0+90x30}
      - {series: 'quittance_step_duration_seconds_bucket{step="commit", le="2.5"}', values: 0+100x30}
      - {series: 'quittance_step_duration_seconds_bucket{step="commit", le="+Inf"}', values: 0+100x30}
      - {series: quittance_runs_ready, values: 500x30}
      - {series: 'quittance_export_failures_total{signal="traces"}', values: 0+12x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="QuittanceDown"}', value: 1}
          - {labels: '{alertname="QuittanceServiceMissing"}', value: 3}
          - {labels: '{alertname="QuittanceDatabaseAway"}', value: 1}
          - {labels: '{alertname="QuittanceStepFailing"}', value: 1}
          - {labels: '{alertname="QuittanceOperationsStuck"}', value: 1}
          - {labels: '{alertname="QuittanceOperationOld"}', value: 1}
          - {labels: '{alertname="QuittanceSellerWronged"}', value: 1}
          - {labels: '{alertname="QuittanceSellerFailing"}', value: 1}
          - {labels: '{alertname="QuittanceOverloaded"}', value: 1}
          - {labels: '{alertname="QuittanceSlow"}', value: 1}
          - {labels: '{alertname="QuittanceRunsWaiting"}', value: 1}
          - {labels: '{alertname="QuittanceCollectorAway"}', value: 1}
    alert_rule_test:
      - alertname: QuittanceOperationsStuck
        eval_time: 4m
      - alertname: QuittanceOperationsStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 2 operations need a person.
              runbook_url: docs/runbook.md#quittanceoperationsstuck

  - name: an ordinary day
    interval: 1m
    input_series:
      - {series: 'quittance_healthy{component="admission", instance="c"}', values: 1x30}
      - {series: 'quittance_healthy{component="payments", instance="c"}', values: 1x30}
      - {series: 'quittance_healthy{component="verification", instance="c"}', values: 1x30}
      - {series: 'quittance_healthy{component="signer", instance="c"}', values: 1x30}
      - {series: 'up{job="quittance", instance="restarting"}', values: 1x28 0 0}
      - {series: 'up{job="another", instance="a"}', values: 0x30}
      - {series: 'quittance_healthy{component="payments"}', values: 1x29 0}
      # A seller that fails or is slow is no fault of Quittance's.
      - {series: 'quittance_step_failures_total{step="call"}', values: 0+30x30}
      - {series: 'quittance_step_duration_seconds_count{step="call"}', values: 0+100x30}
      - {series: 'quittance_step_duration_seconds_bucket{step="call", le="10"}', values: 0x30}
      - {series: 'quittance_step_duration_seconds_bucket{step="call", le="+Inf"}', values: 0+100x30}
      - {series: 'quittance_step_failures_total{step="sign"}', values: 0+1x30}
      - {series: 'quittance_step_duration_seconds_count{step="sign"}', values: 0+100x30}
      - {series: quittance_operations_stuck, values: 0x30}
      - {series: 'quittance_operations_oldest_age_seconds{state="approval_required"}', values: 86400+60x30}
      - {series: 'quittance_decisions_total{decision="deny", guard="delivery_contract"}', values: 0+10x30}
      - {series: 'quittance_decisions_total{decision="deny", guard="hold_expiry"}', values: 0 1x29}
      - {series: 'quittance_seller_not_allowed_total{tenant="t", seller="busy"}', values: 0+30x30}
      - {series: 'quittance_seller_duration_seconds_count{tenant="t", seller="busy"}', values: 0+100x30}
      - {series: 'quittance_seller_not_allowed_total{tenant="t", seller="rare"}', values: 0+0.5x30}
      - {series: 'quittance_seller_duration_seconds_count{tenant="t", seller="rare"}', values: 0+0.5x30}
      - {series: 'quittance_refusals_total{reason="RATE_LIMITED"}', values: 0+5x30}
      - {series: 'quittance_refusals_total{reason="OVERLOADED"}', values: 0x27 900 900 900}
      - {series: quittance_runs_ready, values: 0x25 500x4}
      - {series: 'quittance_export_failures_total{signal="traces"}', values: 0x20 3x9}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 30m
