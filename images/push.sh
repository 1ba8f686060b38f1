#!/bin/sh
# Usage: push.sh ENGINE IMAGE. An image under localhost/ has no registry, and goes into the kind cluster.
set -eu
engine=$1 image=$2
case $image in
localhost/*)
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    if [ "$engine" = buildah ]; then
        buildah push "$image" "docker-archive:$folder/image.tar:$image"
    else
        "$engine" save --output "$folder/image.tar" "$image"
    fi
    kind load image-archive --name noisekit "$folder/image.tar"
    ;;
*) "$engine" push "$image" ;;
esac
