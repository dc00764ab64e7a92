import pytest

from aghe.recipe.infer.language import is_foreign

ENGLISH = "Steel kettle 1.7 l|Men's running shoes|Frying pan 28 cm|Bosch drill GSR 12V|Brass lamp|Crème brûlée torch|Café au lait bowl|Nike Air Max"
GERMAN = "Wasserkocher Edelstahl|Herren Laufschuhe schwarz|Bratpfanne 28 cm|Kinder Regenjacke|Bosch Akkuschrauber GSR 12V|Tischlampe Messing|Gartenschlauch 20 m|Nike Air Max"
FRENCH = "Bouilloire inox|Chaussures de course homme|Poêle 28 cm|Veste de pluie enfant|Perceuse Bosch GSR 12V|Lampe laiton|Tuyau d'arrosage|Nike Air Max"
SPANISH = "Hervidor de acero|Zapatillas running hombre|Sartén 28 cm|Chubasquero infantil|Taladro Bosch GSR 12V|Lámpara de mesa|Manguera 20 m|Nike Air Max"


@pytest.mark.parametrize("titles", [GERMAN, FRENCH, SPANISH])
def test_a_few_short_titles_show_another_language(titles):
    assert is_foreign(titles.split("|"))
    assert is_foreign(titles.upper().split("|"))


def test_english_and_codes_keep_the_english_model():
    assert not is_foreign(ENGLISH.split("|"))
    assert not is_foreign([f"AB-{37 * number} X{number}" for number in range(200)])
    assert not is_foreign([])


def test_a_third_of_the_catalogue_is_enough():
    def catalogue(titles, sizes):
        return [f"{title} {size}" for size in range(sizes) for title in titles.split("|")]

    assert is_foreign(catalogue(ENGLISH, 40) + catalogue(GERMAN, 20))
    assert not is_foreign(catalogue(ENGLISH, 60) + catalogue(GERMAN, 1))
