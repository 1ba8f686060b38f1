"""The test cluster's programs. These versions have known flaws, so they run only without a network."""

from tests.support.conda import programs
from tests.support.go import built
from tests.support.s3 import server_folder

ARGO_MODULE, ARGO_VERSION = "github.com/argoproj/argo-workflows/v4", "v4.0.5"
KUBERNETES = ("etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3")


def folders():
    """Those that hold the programs, which are fetched or built on first use."""
    links = [("workflow/executor/osspecific/signal_linux.go", "signal_darwin.go")]
    argo = built(ARGO_MODULE, ARGO_VERSION, ["workflow-controller", "argoexec"], links)
    return [programs(*KUBERNETES, "argo-cli=4.0.4", "bubblewrap", "openssl"), server_folder(), argo]
