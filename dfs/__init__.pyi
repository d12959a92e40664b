from .errors import DfsError as DfsError
from .evaluation.api import evaluate as evaluate
from .ingestion.api import ingest as ingest
from .opensmile import opensmile_groups as opensmile_groups
from .projections.lfda import LFDA as LFDA
from .projections.msklpda.estimator import MSKLPDA as MSKLPDA
from .scoring.elm import KernelELMClassifier as KernelELMClassifier
from .scoring.elm import KernelELMRegressor as KernelELMRegressor
from .selectors.f_test import FTestSelector as FTestSelector
from .selectors.greedy.cfs import CFSSelector as CFSSelector
from .selectors.greedy.mrmr import MRMRSelector as MRMRSelector
from .selectors.random_cca.estimator import RandomCCASelector as RandomCCASelector
from .selectors.rsfs.estimator import RSFSSelector as RSFSSelector
from .selectors.slcca.estimator import SLCCASelector as SLCCASelector
from .store.reader import open_store as open_store

__version__: str
