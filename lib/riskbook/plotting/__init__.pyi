from .associations import plot_associations as plot_associations
from .effects import plot_importance as plot_importance
from .instability import plot_instability as plot_instability
from .missingness import plot_missingness_by_outcome as plot_missingness_by_outcome
from .missingness import plot_missingness_map as plot_missingness_map
from .participant_flow import plot_participant_flow as plot_participant_flow
