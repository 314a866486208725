# shellcheck shell=bash
# The task pages for one machine and for two work as they are written, from the packages.
# ODL_PAGES_PATH lists directories with PyTorch, or with llama.cpp and a model.gguf. ODL_PAGES chooses among the pages.
# guests: a b
# memory: 2048
# timeout: 3000
start_reading
PATH=$PATH${ODL_PAGES_PATH:+:$ODL_PAGES_PATH}

pages=(try-it two-machines mpi odinlink)
if command -v torchrun >/dev/null; then pages+=(pytorch); else echo "SKIPPED: pytorch.md needs torchrun"; fi
if server=$(command -v ggml-rpc-server); then
	pages+=(llama-cpp)
	ln -s "${server%/*}/model.gguf" "$SCRATCH"
else
	echo "SKIPPED: llama-cpp.md needs ggml-rpc-server"
fi
[[ -z ${ODL_PAGES:-} ]] || read -ra pages <<<"$ODL_PAGES"

for page in "${pages[@]}"; do follow_page "docs/$page.md"; done
[[ -n ${ODL_PAGES:-} ]] || follow_page README.md
at_least 1000000 on b total rx_bytes
finish_reading
