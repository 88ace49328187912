# Prometheus alert rules. Each `runbook_url` is a path in Quittance's repository.
groups:
  - name: quittance
    rules:
      - alert: QuittanceDown
        expr: up{job=~".*quittance.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          runbook_url: docs/runbook.md#quittancedown

      - alert: QuittanceServiceMissing
        expr: >-
          absent(quittance_healthy{component="admission"}) or absent(quittance_healthy{component="payments"})
          or absent(quittance_healthy{component="verification"}) or absent(quittance_healthy{component="signer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.component }} reports to Prometheus."
          runbook_url: docs/runbook.md#quittanceservicemissing

      - alert: QuittanceDatabaseAway
        expr: min by (component) (quittance_healthy) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.component }} cannot write to its database."
          runbook_url: docs/runbook.md#quittancedatabaseaway

      - alert: QuittanceStepFailing
        expr: |
          sum by (step) (rate(quittance_step_failures_total{step!="call"}[5m]))
            / sum by (step) (rate(quittance_step_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The step {{ $labels.step }} gets no usable answer."
          runbook_url: docs/runbook.md#quittancestepfailing

      - alert: QuittanceOperationsStuck
        expr: max(quittance_operations_stuck) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} operations need a person."
          runbook_url: docs/runbook.md#quittanceoperationsstuck

      - alert: QuittanceOperationOld
        expr: max by (state) (quittance_operations_oldest_age_seconds{state!="approval_required"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An operation in {{ $labels.state }} has been open for over an hour."
          runbook_url: docs/runbook.md#quittanceoperationold

      - alert: QuittanceSellerWronged
        expr: |
          sum by (guard) (
            increase(quittance_decisions_total{guard=~"hash_agreement|hold_expiry|verification_error"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Calls were denied by {{ $labels.guard }}, through no fault of the buyer or the seller."
          runbook_url: docs/runbook.md#quittancesellerwronged

      - alert: QuittanceSellerFailing
        expr: |
          sum by (tenant, seller) (rate(quittance_seller_not_allowed_total[10m]))
            / sum by (tenant, seller) (rate(quittance_seller_duration_seconds_count[10m])) > 0.5
          and sum by (tenant, seller) (increase(quittance_seller_not_allowed_total[10m])) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most calls to {{ $labels.tenant }}/{{ $labels.seller }} are not allowed."
          runbook_url: docs/runbook.md#quittancesellerfailing

      - alert: QuittanceOverloaded
        expr: sum by (reason) (rate(quittance_refusals_total{reason=~"OVERLOADED|SELLER_BUSY"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls are being refused with {{ $labels.reason }}."
          runbook_url: docs/runbook.md#quittanceoverloaded

      - alert: QuittanceSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le, step) (rate(quittance_step_duration_seconds_bucket{step!~"call|verify"}[5m]))
          ) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The step {{ $labels.step }} takes over a second at p99."
          runbook_url: docs/runbook.md#quittanceslow

      - alert: QuittanceRunsWaiting
        expr: max(quittance_runs_ready) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Verification runs queue up faster than the workers finish them.
          runbook_url: docs/runbook.md#quittancerunswaiting

      - alert: QuittanceCollectorAway
        expr: sum by (signal) (increase(quittance_export_failures_total[10m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The OTLP collector does not take {{ $labels.signal }}."
          runbook_url: docs/runbook.md#quittancecollectoraway
