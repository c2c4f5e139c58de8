"""The tabs of the side panel. To add one, subclass `base.Tab`, write its template, and list it here."""

from .base import Tab
from .causes import CausesTab
from .changes import ChangesTab
from .listing import OutputsTab, TableTab
from .names import NamesTab
from .problems import ProblemsTab
from .summary import ModelTab, TensorTab

TABS: tuple[type[Tab], ...] = (NamesTab, CausesTab, ChangesTab, TensorTab, ModelTab, OutputsTab, ProblemsTab, TableTab)
