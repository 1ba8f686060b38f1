#!/bin/sh
# Makes a kind cluster called noisekit, with Argo Workflows. Running it again changes nothing.
set -eu
ARGO_VERSION=v4.0.10

for program in kind kubectl; do
    command -v "$program" >/dev/null || { echo "This needs $program on the PATH." >&2; exit 2; }
done
kind get clusters | grep -qx noisekit || kind create cluster --config "$(dirname "$0")/kind.yaml" --wait 120s
kubectl config use-context kind-noisekit
kube() { kubectl --context kind-noisekit --namespace argo "$@"; }

kube create namespace argo --dry-run=client --output yaml | kube apply --filename -
# Argo's CRDs are too large for a client-side apply.
kube apply --server-side --force-conflicts \
    --filename "https://github.com/argoproj/argo-workflows/releases/download/$ARGO_VERSION/install.yaml"
# No login: the UI is reached only through a port-forward on this machine.
kube patch deployment argo-server --type json \
    --patch '[{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["server", "--auth-mode=server"]}]'
kube rollout status deployment workflow-controller argo-server --timeout 300s
echo "For the UI at https://localhost:2746, run: kubectl -n argo port-forward service/argo-server 2746"
