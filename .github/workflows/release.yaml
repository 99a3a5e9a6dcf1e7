name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Name the release
        # A test keeps the chart's version equal to the crates'.
        run: |
          grep -qxF "version: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml ||
            { echo "::error::$GITHUB_REF_NAME is not the version in manifests/chart/Chart.yaml"; exit 1; }
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - uses: docker/setup-buildx-action@v3
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Point the manifests at it
        run: |
          sed -i "s|image: berth:|image: $IMAGE:|" manifests/base/operator.yaml
          sed -i "s|repository: berth$|repository: $IMAGE|" manifests/chart/values.yaml
          kubectl kustomize manifests/base > install.yaml
          helm package manifests/chart
      - name: Publish the chart and the release
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "berth-$VERSION.tgz" "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" --generate-notes install.yaml "berth-$VERSION.tgz"
