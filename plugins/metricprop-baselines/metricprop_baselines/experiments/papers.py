"""The two papers' experiments, and what they report of them.

ISD: Zhan, Li, Li and Zhou, "Learning Instance Specific Distances Using Metric Propagation",
ICML 2009. ISMETS: Ye, Zhan and Jiang, "Instance Specific Metric Subspace Learning: A Bayesian
Approach", AAAI 2016.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from metricprop.model_selection import Split
from metricprop_baselines.experiments.methods import Recipe


@dataclass(frozen=True, kw_only=True)
class Curve:
    """Error against a setting.

    Attributes:
        axis: What the setting is.
        points: Its values.
        vary: Gives the method and the split at a value.
        methods: Whose curves are drawn.
        sets: Where they are drawn, if not on every set.
    """

    axis: str
    points: tuple[float, ...]
    vary: Callable[[Recipe, Split, float], tuple[Recipe, Split]]
    methods: tuple[str, ...]
    sets: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A printed claim that `slow` takes `ratio` times as long as `fast`, on one set or all."""

    slow: str
    fast: str
    ratio: str
    dataset: str | None = None


@dataclass(frozen=True, kw_only=True)
class Paper:
    """A paper's protocol and figures.

    Attributes:
        title: Its short name.
        split: How it splits a set.
        methods: The columns of its Table 1.
        curves: Its figures, by name.
        table: Its mean errors in thousandths, for the sets that are public.
        tallies: Its wins, ties and losses over all its sets, by method and rival.
        timings: Its claims about time.
        moons: Whether it draws local metrics on two moons.
        stand_ins: Public sets in place of its own that could not be found. They have no figures.
        reduces: Whether it projects a set with more columns than rows on its principal axes.
    """

    title: str
    split: Split
    methods: Mapping[str, Recipe]
    curves: Mapping[str, Curve]
    table: str
    tallies: Mapping[str, Mapping[str, str]]
    timings: tuple[Timing, ...]
    moons: bool = False
    stand_ins: tuple[str, ...] = ()
    reduces: bool = False

    def printed(self) -> pd.DataFrame:
        """Return the printed mean errors, as sets by methods."""
        return pd.read_csv(io.StringIO(self.table), sep=r"\s+", index_col=0, na_values="-") / 1000

    @property
    def parts(self) -> list[str]:
        """The names of its experiments."""
        return ["table", *self.curves, *(["moons"] if self.moons else [])]


_LAMS = (10.0, 100.0, 1000.0, 10000.0)
_KS = (3, 5, 7, 9, 11)
_FIVE_SWEEPS = {"solver": "alternating", "solver__max_iter": 5}

ISD = Paper(
    title="ISD",
    split=Split(train=2 / 3),
    methods={
        "ISD-L1": Recipe("isd-l1", _FIVE_SWEEPS, lams=_LAMS, ks=_KS),
        "ISD-L2": Recipe("isd-l2", _FIVE_SWEEPS, lams=_LAMS, ks=_KS),
        "EUCLID": Recipe("euclidean", ks=_KS),
        "DNE": Recipe("dne", ks=_KS),
        "LMNN": Recipe("lmnn", ks=_KS),
        "FSM": Recipe("fsm"),
        "FSSM": Recipe("fssm"),
    },
    curves={
        "refinements": Curve(
            axis="graph refinements",
            points=(0, 1, 2, 4),
            vary=lambda method, split, x: (
                method.untuned().with_parameters(n_refinements=x),
                split,
            ),
            methods=("ISD-L1", "ISD-L2"),
        ),
        "labels": Curve(
            axis="share of rows labelled",
            points=(0.1, 0.3, 0.5, 0.7, 0.9),
            vary=lambda method, split, x: (method.untuned(), replace(split, train=x)),
            methods=("ISD-L1", "ISD-L2", "EUCLID", "DNE", "LMNN", "FSM", "FSSM"),
            sets=("heart-statlog", "ionosphere"),
        ),
    },
    table="""
        set            ISD-L1 ISD-L2 EUCLID DNE LMNN FSM FSSM
        anneal             51     68     64  86  182 105  109
        audiology          74     72     73  77   75 131  134
        australian        161    149    170 324  160 276  216
        autos             474    480    494 481    - 579  564
        balance-scale     114    116    124 149  113 134  143
        breast-w           31     30     33  31   31 102  112
        clean1            236    276    248 272  246   -  365
        diabetes          287    269    298 275  279 342  322
        echocardiogram    175    189    200 194  209 198  193
        german            277    274    277 309  286 275  275
        haberman          277    273    276 287  291 276  276
        heart-statlog     181    219    201 202  203 277  252
        ionosphere        169    159    176 172  169 219  260
        spectf            288    285    287 298  282 280  272
        vote               72     76     83 143   72 202  224
    """,
    tallies={
        "ISD-L1": {
            "EUCLID": "11/5/0", "DNE": "11/4/1", "LMNN": "6/8/1", "FSM": "11/3/0", "FSSM": "12/2/1",
        },
        "ISD-L2": {
            "EUCLID": "9/4/3", "DNE": "9/6/1", "LMNN": "6/7/2", "FSM": "10/4/0", "FSSM": "11/3/1",
        },
    },
    timings=(
        Timing(slow="ISD-L1", fast="ISD-L2", ratio="about 3.6"),
        Timing(slow="ISD-L1", fast="LMNN", ratio="about 1"),
        Timing(slow="FSM", fast="ISD-L1", ratio="far above 1"),
        Timing(slow="FSSM", fast="ISD-L1", ratio="far above 1"),
    ),
    stand_ins=("corel",),
)  # fmt: skip

_AS_PRINTED = {"loss__variant": "printed"}

ISMETS = Paper(
    title="ISMETS",
    split=Split(train=0.67, labeled=0.3, stratified=False),
    methods={
        "ISMETSt": Recipe("ismets", _AS_PRINTED),
        "ISMETSi": Recipe("ismets", _AS_PRINTED, inductive=True),
        "ISMETSt-exact": Recipe("ismets"),
        "ISMETSi-exact": Recipe("ismets", inductive=True),
        "SCMLG": Recipe("scml-global", inductive=True),
        "SCMLL": Recipe("scml-local", inductive=True),
        "ISD-L1": Recipe("isd-l1", _FIVE_SWEEPS, lams=_LAMS),
        "ISD-L2": Recipe("isd-l2", _FIVE_SWEEPS, lams=_LAMS),
        "mmLMNN": Recipe("mm-lmnn", inductive=True),
        "LMNN": Recipe("lmnn", inductive=True),
        "DNE": Recipe("dne", inductive=True),
        "SDA": Recipe("sda", inductive=True),
        "EUCLID": Recipe("euclidean", inductive=True),
    },
    curves={
        "labels": Curve(
            axis="share of training rows labelled",
            points=(0.2, 0.4, 0.6, 0.8, 1.0),
            vary=lambda method, split, x: (method.untuned(), replace(split, labeled=x)),
            methods=("ISMETSt", "ISMETSi", "SCMLL", "ISD-L1", "ISD-L2", "mmLMNN", "EUCLID"),
            sets=("haberman", "heart-statlog", "liver-disorders", "vote"),
        ),
        "bases": Curve(
            axis="metric bases",
            points=(1, 5, 10, 20, 40),
            vary=lambda method, split, x: (method.with_parameters(loss__n_bases=x), split),
            methods=("ISMETSt", "ISMETSi", "ISMETSt-exact", "ISMETSi-exact"),
            sets=("haberman", "heart-statlog"),
        ),
    },
    table="""
        set                 ISMETSt ISMETSi SCMLG SCMLL ISD-L1 ISD-L2 mmLMNN LMNN DNE SDA EUCLID
        balance-scale           161     162   117   121    175    168    239  170 174 271    170
        echocardiogram          191     193   261   264    196    203    208  207 208 195    208
        haberman                306     315   296   296    303    316    321  314 301 318    303
        heart-statlog           196     193   200   233    191    216    197  195 197 407    197
        liver-disorders         404     400   426   426    418    412    425  406 409 450    409
        mfeat-morphological     285     287   286   317    295    295    307  296 299 281    293
        page-blocks              52      52    59    63     63     67     64   60  60  55     59
        vote                     66      80   142   153     82     74    154   85  88 371     88
    """,
    tallies={
        "ISMETSt": {
            "SCMLG": "5/6/1", "SCMLL": "6/5/1", "ISD-L1": "6/6/0", "ISD-L2": "6/6/0",
            "mmLMNN": "7/5/0", "LMNN": "6/6/0", "DNE": "6/6/0", "SDA": "7/5/0", "EUCLID": "6/6/0",
        },
        "ISMETSi": {
            "SCMLG": "5/6/1", "SCMLL": "6/5/1", "ISD-L1": "7/5/0", "ISD-L2": "6/6/0",
            "mmLMNN": "7/5/0", "LMNN": "6/6/0", "DNE": "6/6/0", "SDA": "8/3/1", "EUCLID": "5/7/0",
        },
        "ISMETSt-exact": {},
        "ISMETSi-exact": {},
    },
    timings=(
        Timing(slow="ISD-L1", fast="ISMETSi", ratio="7.82", dataset="mfeat-morphological"),
        Timing(slow="mmLMNN", fast="ISMETSi", ratio="1.72", dataset="mfeat-morphological"),
        Timing(slow="ISD-L1", fast="ISMETSi-exact", ratio="", dataset="mfeat-morphological"),
        Timing(slow="mmLMNN", fast="ISMETSi-exact", ratio="", dataset="mfeat-morphological"),
    ),
    moons=True,
    stand_ins=("genes-colon", "genes-glioma", "genes-prostate"),
    reduces=True,
)  # fmt: skip
