# MPI over TCP, between two network namespaces that stand for two hosts.

configurations+=(hosts)
summaries["hosts"]="MPI over TCP between two network namespaces, with a rank that dies and a resume"
packages_for["hosts"]="iproute2 util-linux mount hostname"

set_up_hosts() {
    options=(-Donly=hosts -Doptimization=1)
}
