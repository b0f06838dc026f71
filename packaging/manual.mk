INSTALLED += packaging/man/heapstep.1:share/man/man1 packaging/completion/heapstep:share/bash-completion/completions
