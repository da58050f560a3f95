"""The bibliography of the methods, by in-text citation, and its numbering in order of citation."""

import re
from collections.abc import Iterable, Mapping

REFERENCES = {
    "Collins et al., 2024": "Collins GS et al. TRIPOD+AI statement. BMJ 2024;385:e078378. doi:10.1136/bmj-2023-078378",
    "Debray et al., 2017": "Debray TPA et al. A guide to systematic review and meta-analysis of prediction model "
    "performance. BMJ 2017;356:i6460. doi:10.1136/bmj.i6460",
    "Fine and Gray, 1999": "Fine JP, Gray RJ. A proportional hazards model for the subdistribution of a competing risk. "
    "J Am Stat Assoc 1999;94:496–509. doi:10.1080/01621459.1999.10474144",
    "Geskus, 2011": "Geskus RB. Cause-specific cumulative incidence estimation and the Fine and Gray model under both "
    "left truncation and right censoring. Biometrics 2011;67:39–49. doi:10.1111/j.1541-0420.2010.01420.x",
    "Grambsch and Therneau, 1994": "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on "
    "weighted residuals. Biometrika 1994;81:515–26. doi:10.1093/biomet/81.3.515",
    "Harrell, 2015": "Harrell FE. Regression Modeling Strategies. 2nd ed. Springer; 2015. doi:10.1007/978-3-319-19425-7",
    "McLernon et al., 2023": "McLernon DJ et al. Assessing performance and clinical usefulness in prediction models with "
    "survival outcomes. Ann Intern Med 2023;176:105–14. doi:10.7326/M22-0844",
    "Meng and Rubin, 1992": "Meng XL, Rubin DB. Performing likelihood ratio tests with multiply-imputed data sets. "
    "Biometrika 1992;79:103–11. doi:10.1093/biomet/79.1.103",
    "Nadeau and Bengio, 2003": "Nadeau C, Bengio Y. Inference for the generalization error. Mach Learn 2003;52:239–81. "
    "doi:10.1023/A:1024068626366",
    "Nagashima et al., 2019": "Nagashima K, Noma H, Furukawa TA. Prediction intervals for random-effects meta-analysis: "
    "a confidence distribution approach. Stat Methods Med Res 2019;28:1689–702. doi:10.1177/0962280218773520",
    "Riley and Collins, 2023": "Riley RD, Collins GS. Stability of clinical prediction models developed using "
    "statistical or machine learning methods. Biom J 2023;65:2200302. doi:10.1002/bimj.202200302",
    "Riley et al., 2019": "Riley RD et al. Minimum sample size for developing a multivariable prediction model: part II. "
    "Stat Med 2019;38:1276–96. doi:10.1002/sim.7992",
    "Riley et al., 2021": "Riley RD et al. Minimum sample size for external validation of a clinical prediction model "
    "with a binary outcome. Stat Med 2021;40:4230–51. doi:10.1002/sim.9025",
    "Riley et al., 2022": "Riley RD et al. Minimum sample size calculations for external validation of a clinical "
    "prediction model with a time-to-event outcome. Stat Med 2022;41:1280–95. doi:10.1002/sim.9275",
    "Riley et al., 2025": "Riley RD et al. Uncertainty of risk estimates from clinical prediction models: rationale, "
    "challenges, and approaches. BMJ 2025;388:e080749. doi:10.1136/bmj-2024-080749",
    "Rubin, 1987": "Rubin DB. Multiple Imputation for Nonresponse in Surveys. Wiley; 1987. doi:10.1002/9780470316696",
    "Sisk et al., 2023": "Sisk R et al. Imputation and missing indicators for handling missing data in the development "
    "and deployment of clinical prediction models: a simulation study. Stat Methods Med Res 2023;32:1461–77. "
    "doi:10.1177/09622802231165001",
    "White and Royston, 2009": "White IR, Royston P. Imputing missing covariate values for the Cox model. Stat Med "
    "2009;28:1982–98. doi:10.1002/sim.3618",
    "Vickers and Elkin, 2006": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction "
    "models. Med Decis Making 2006;26:565–74. doi:10.1177/0272989X06295361",
    "Wood and Fasiolo, 2017": "Wood SN, Fasiolo M. A generalized Fellner-Schall method for smoothing parameter "
    "optimization. Biometrics 2017;73:1071–81. doi:10.1111/biom.12666",
}


class Bibliography:
    """Numbers `references` in order of first citation. Each key is a citation, and `prefix` precedes each number."""

    def __init__(self, references: Mapping[str, str], prefix: str = "") -> None:
        self.references, self.prefix = references, prefix
        self.cited: list[str] = []
        # "Harrell, 2015" may also be written "Harrell (2015)".
        self._keys = {form: key for key in references for form in (key, re.sub(r", (\d{4}\w?)$", r" (\1)", key))}
        citation = "|".join(map(re.escape, sorted(self._keys, key=len, reverse=True)))
        self._pattern = re.compile(rf"\((?P<group>(?:{citation})(?:; (?:{citation}))*)\)|(?P<single>{citation})")

    def number_citations(self, text: str) -> str:
        """Return `text` with numbers in place of its citations. Outside parentheses, the authors' names are kept."""
        return self._pattern.sub(self._format_match, text)

    def _format_match(self, match: re.Match[str]) -> str:
        keys = [self._keys[form] for form in (match["group"] or match["single"]).split("; ")]
        self.cited = list(dict.fromkeys([*self.cited, *keys]))
        numbers = ",".join(f"{self.prefix}{index + 1}" for index in sorted(map(self.cited.index, keys)))
        authors = "" if match["group"] else re.sub(r", \d{4}\w?$", "", keys[0]) + " "
        return f"{authors}[{numbers}]"

    def format_entries(self, additions: Iterable[str] = ()) -> list[str]:
        """Return the numbered list of the references cited so far, followed by `additions`."""
        entries = [*(self.references[key] for key in self.cited), *additions]
        return [f"{self.prefix}{number}. {entry}" for number, entry in enumerate(entries, start=1)]


def find_cited_references(text: str, additions: Mapping[str, str] | None = None) -> list[str]:
    """List the references that a text cites, in order of first citation.

    Parameters
    ----------
    text : str
        Text with author-year citations, such as "Collins et al., 2024". Each is a key of `REFERENCES`.
    additions : mapping, optional
        Further references, by citation.
    """
    bibliography = Bibliography({**REFERENCES, **(additions or {})})
    bibliography.number_citations(text)
    return [bibliography.references[key] for key in bibliography.cited]
