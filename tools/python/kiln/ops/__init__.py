"""Kiln's operators. Each writes into `out`, and takes the keywords of `Options` beside its own."""

from kiln.ops._call import Options as Options
from kiln.ops._call import Plan as Plan
from kiln.ops._call import dry_run as dry_run
