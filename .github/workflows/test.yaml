name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ${{ fromJSON(github.event_name == 'schedule' && '["1.31", "1.34.3", "1.35", "1.36", "1.37"]' || '["1.34.3"]') }}
    env:
      BERTH_E2E_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/berth-e2e
          key: programs-${{ matrix.kubernetes }}-${{ hashFiles('e2e/src/programs/**') }}
      - name: Allow the user namespace in which a test runs the Deployment's container
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - name: Compare with kube-scheduler on clusters that no run has seen
        if: github.event_name == 'schedule' && matrix.kubernetes != '1.31'
        run: PARITY_SEED=$((GITHUB_RUN_NUMBER * 100)) PARITY_CLUSTERS=100 cargo test --workspace --test cluster berth_decides
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: differences-${{ matrix.kubernetes }}
          path: target/tmp/parity-*
          if-no-files-found: ignore

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        family: [ipv4, ipv6]
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag berth:ci .
      - run: docker run --rm --read-only --cap-drop=ALL berth:ci --version
      - name: Start a cluster
        run: |
          kind create cluster --wait 5m --config - <<EOF
          apiVersion: kind.x-k8s.io/v1alpha4
          kind: Cluster
          networking: {ipFamily: ${{ matrix.family }}}
          EOF
          kind load docker-image berth:ci
      - name: Install the chart
        run: |
          helm install berth manifests/chart --namespace berth-system --create-namespace \
            --set image.tag=ci --set routing=true --wait
          kubectl apply -f manifests/examples/bin-packing.yaml
          kubectl wait --for=condition=Ready --timeout=2m schedulerprofile/bin-packing
      - name: Place a pod
        run: |
          kubectl run hello --image=berth:ci --restart=Never \
            --overrides='{"spec": {"schedulerName": "bin-packing"}}' -- --version
          kubectl wait --for=jsonpath='{.status.phase}'=Succeeded --timeout=2m pod/hello
      - name: Route a pod through the Service
        run: |
          kubectl patch schedulerprofile bin-packing --type=merge --patch='{"spec": {"route": {}}}'
          for _ in $(seq 60); do
            scheduler=$(kubectl run routed --image=berth:ci --dry-run=server -o jsonpath='{.spec.schedulerName}')
            [ "$scheduler" = bin-packing ] && exit 0
            sleep 1
          done
          echo "::error::a new pod still goes to $scheduler"
          exit 1
      - name: Show the pods and the operator's log
        if: failure()
        run: |
          kubectl describe pods --all-namespaces
          kubectl logs --namespace berth-system --selector app.kubernetes.io/name=berth --prefix --tail=200
