# make demo, make install, make uninstall and make deb.

PREFIX ?= /usr/local
INSTALL_DIRECTORY := $(DESTDIR)$(PREFIX)

.PHONY: demo install uninstall deb
demo:
	@scripts/need-packages demo
	@echo 'Building...'
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@scripts/demo $(BUILD)/assay $(BLOCKS)

$(BUILD)/assay.1: scripts/generate-manpage $(BUILD)/assay
	scripts/generate-manpage $(BUILD)/assay >$@

install: $(BUILD)/assay $(BUILD)/assay.1
	install -D $(BUILD)/assay '$(INSTALL_DIRECTORY)/bin/assay'
	install -Dm644 $(BUILD)/assay.1 '$(INSTALL_DIRECTORY)/share/man/man1/assay.1'
	install -Dm644 packaging/completion.bash '$(INSTALL_DIRECTORY)/share/bash-completion/completions/assay'
	install -Dm644 -t '$(INSTALL_DIRECTORY)/share/doc/assay' LICENSE $(wildcard *.md)
	install -Dm644 -t '$(INSTALL_DIRECTORY)/share/doc/assay/docs' docs/*.*
	install -Dm644 -t '$(INSTALL_DIRECTORY)/share/doc/assay/examples' conf/*.json
	install -Dm644 -t '$(INSTALL_DIRECTORY)/share/doc/assay/examples/coins' conf/coins/*.json
	install -Dm644 -t '$(INSTALL_DIRECTORY)/lib/systemd/system' systemd/assay@.service systemd/assay@.socket
	sed -i 's|=/usr/bin/assay|=$(PREFIX)/bin/assay|' '$(INSTALL_DIRECTORY)/lib/systemd/system/assay@.service'
	install -Dm644 systemd/sysusers.conf '$(INSTALL_DIRECTORY)/lib/sysusers.d/assay.conf'
	install -Dm644 systemd/tmpfiles.conf '$(INSTALL_DIRECTORY)/lib/tmpfiles.d/assay.conf'

uninstall:
	cd '$(INSTALL_DIRECTORY)' && rm -rf bin/assay share/man/man1/assay.1 share/bash-completion/completions/assay \
		share/doc/assay lib/systemd/system/assay@.* lib/sysusers.d/assay.conf lib/tmpfiles.d/assay.conf

deb:
	@scripts/need-packages deb
	@scripts/build-deb $(BUILD) $(VERSION)
