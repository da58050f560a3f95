from .balancing import DeleteIncompleteNonEvents as DeleteIncompleteNonEvents
from .ccirm_classifier import CCIRMClassifier as CCIRMClassifier
from .imputers import MissForest as MissForest
