"""The works that a methods text may cite."""

import re

_WORKS = {
    "Barberá, 2015": "Barberá, P. (2015). Birds of the same feather tweet together: Bayesian ideal point estimation "
    "using Twitter data. Political Analysis, 23(1), 76-91.",
    "Benjamini and Hochberg, 1995": "Benjamini, Y., and Hochberg, Y. (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B, 57(1), 289-300.",
    "Duclos et al., 2004": "Duclos, J.-Y., Esteban, J., and Ray, D. (2004). Polarization: concepts, measurement, "
    "estimation. Econometrica, 72(6), 1737-1772.",
    "Frantzi et al., 2000": "Frantzi, K., Ananiadou, S., and Mima, H. (2000). Automatic recognition of multi-word "
    "terms: the C-value/NC-value method. International Journal on Digital Libraries, 3(2), 115-130.",
    "Garimella et al., 2018": "Garimella, K., De Francisci Morales, G., Gionis, A., and Mathioudakis, M. (2018). "
    "Quantifying controversy on social media. ACM Transactions on Social Computing, 1(1), 3.",
    "Greenacre, 2017": "Greenacre, M. (2017). Correspondence Analysis in Practice, third edition. Chapman and Hall.",
    "Hartigan and Hartigan, 1985": "Hartigan, J. A., and Hartigan, P. M. (1985). The dip test of unimodality. The "
    "Annals of Statistics, 13(1), 70-84.",
    "Hemphill et al., 2016": "Hemphill, L., Culotta, A., and Heston, M. (2016). #Polar Scores: measuring partisanship "
    "using social media content. Journal of Information Technology and Politics, 13(4), 365-377.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics, 6(2), 65-70.",
    "Newman, 2006": "Newman, M. E. J. (2006). Modularity and community structure in networks. Proceedings of the "
    "National Academy of Sciences, 103(23), 8577-8582.",
    "Ramaciotti et al., 2024": "Ramaciotti, P., Cassells, D., Vagena, Z., Cointet, J.-P., and Bailey, M. (2024). "
    "American politics in 3D: measuring multidimensional issue alignment in social media using social graphs and text "
    "data. Applied Network Science, 9, 2. doi:10.1007/s41109-023-00608-w.",
    "Salloum et al., 2022": "Salloum, A., Chen, T. H. Y., and Kivelä, M. (2022). Separating polarization from noise: "
    "comparison and normalization of structural polarization measures. Proceedings of the ACM on Human-Computer "
    "Interaction, 6(CSCW1), 115. doi:10.1145/3512962.",
    "Slapin and Proksch, 2008": "Slapin, J. B., and Proksch, S.-O. (2008). A scaling model for estimating time-series "
    "party positions from texts. American Journal of Political Science, 52(3), 705-722.",
    "Strona et al., 2014": "Strona, G., Nappo, D., Boccacci, F., Fattorini, S., and San-Miguel-Ayanz, J. (2014). A "
    "fast and unbiased procedure to randomize ecological binary matrices with fixed row and column totals. Nature "
    "Communications, 5, 4114.",
    "Yin et al., 2019": "Yin, W., Hay, J., and Roth, D. (2019). Benchmarking zero-shot text classification: datasets, "
    "evaluation and entailment approach. Proceedings of EMNLP-IJCNLP 2019.",
}


def cited_in(paragraphs: list[str]) -> list[str]:
    text = re.sub(r" \((\d{4})\)", r", \1", " ".join(paragraphs))
    return [work for citation, work in _WORKS.items() if citation in text]
