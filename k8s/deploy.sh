#!/bin/sh
# Usage: deploy.sh OVERLAY [options of `noisekit render`]
# Renders an overlay's settings afresh and applies it to kubectl's current context. Needs only one namespace.
set -eu
overlay=$1
shift
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$(dirname "$0")/." "$copy"
folder=$copy/overlays/$overlay
[ -d "$folder" ] || { echo "There is no overlay k8s/overlays/$overlay." >&2; exit 2; }

noisekit render "$folder/cluster.yaml" "$folder/rendered" "$@"
kubectl kustomize "$folder" >"$copy/all.yaml"
namespace=$(sed -n 's/^namespace: //p' "$folder/rendered/kustomization.yaml")
echo "Deploying $overlay to the namespace $namespace of $(kubectl config current-context)."

kubectl api-resources --api-group argoproj.io --output name | grep -q '^workflowtemplates' ||
    { echo "This cluster has no Argo Workflows. Install it first; see docs/cluster.md." >&2; exit 2; }
if kubectl auth can-i create namespaces --all-namespaces --quiet; then
    kubectl apply --filename "$copy/all.yaml" --selector noisekit/cluster-scoped
else
    echo "You cannot manage namespaces, so $namespace and its Pod Security level stay as they are."
fi

# An overlay with an S3 server of its own gets random keys, once. They pass through no command line.
if [ -f "$folder/s3.yaml" ] && [ -z "$(kubectl -n "$namespace" get secret noisekit-s3 --ignore-not-found -o name)" ]; then
    for key in AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; do
        printf '%s=%s\n' "$key" "$(od -An -N10 -tx1 /dev/urandom | tr -d ' \n')"
    done >"$copy/keys"
    kubectl -n "$namespace" create secret generic noisekit-s3 --from-env-file "$copy/keys"
fi
kubectl apply --filename "$copy/all.yaml" --selector '!noisekit/cluster-scoped'
