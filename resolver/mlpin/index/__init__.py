"""Package indexes over HTTP: releases, their files, and the members of those."""
