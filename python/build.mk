.PHONY: lint-python

# The package has a directory to itself, so that PYTHONPATH can name it. Debian's Python finds the link.
PYTHON_PACKAGE := $(patsubst python/%,build/lib/odl/python/%,$(wildcard python/odl_tb5/*.py python/odl_tb5/py.typed))
ALL += $(PYTHON_PACKAGE) build/lib/python3/dist-packages/odl_tb5
LINT += lint-python

$(PYTHON_PACKAGE): build/lib/odl/python/%: python/%
	install -D -m 644 $< $@

build/lib/python3/dist-packages/odl_tb5: | $(PYTHON_PACKAGE)
	@mkdir -p $(@D)
	ln -sfn ../../odl/python/odl_tb5 $@

lint-python:
	if tools=$$(ci/conda-env.sh python); then \
		cd python && "$$tools/bin/ruff" check . && "$$tools/bin/ruff" format --check . && "$$tools/bin/mypy"; \
	else test $$? -eq 77; fi
