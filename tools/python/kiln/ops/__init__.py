"""Kiln's operators. Each writes into `out`, and takes the keywords of `Options` beside its own."""

from kiln.ops._call import Options as Options
from kiln.ops._call import Plan as Plan
from kiln.ops._call import dry_run as dry_run
from kiln.ops._call import prepare as prepare
from kiln.ops._catalogue import Configuration as Configuration
from kiln.ops._catalogue import OperandSpec as OperandSpec
from kiln.ops._catalogue import TuneResult as TuneResult
from kiln.ops._catalogue import catalogue as catalogue
from kiln.ops._catalogue import tune as tune
from kiln.ops._fused import attention as attention
from kiln.ops._fused import rms_norm as rms_norm
from kiln.ops._fused import softmax as softmax
from kiln.ops._gemm import gemm as gemm
from kiln.ops._grouped import grouped_gemm as grouped_gemm
from kiln.ops._grouped import nested_bmm as nested_bmm
from kiln.ops._grouped import scaled_grouped_gemm as scaled_grouped_gemm
from kiln.ops._scaled import scaled_gemm as scaled_gemm
from kiln.ops._sparse import compress as compress
from kiln.ops._sparse import decompress as decompress
from kiln.ops._sparse import prune as prune
from kiln.ops._sparse import sparse_gemm as sparse_gemm
