import numpy as np

from aghe.graph.histories import Histories


def small() -> Histories:
    users = np.array([2, 0, 0, 0, 2, 0])
    items = np.array([1, 3, 4, 3, 0, 2])
    times = np.array([5.0, 9.0, 9.0, 1.0, 5.0, np.nan])
    return Histories.from_links(users, items, (4, 5), times=times)


def test_links_stand_user_by_user_and_oldest_first():
    histories = small()
    assert histories.starts.tolist() == [0, 4, 4, 6, 6]
    assert histories.items.tolist() == [2, 3, 3, 4, 1, 0]
    assert histories.baskets.tolist() == [0, 1, 2, 2, 3, 3]
    assert histories.basket_ages.tolist() == [2, 1, 0, 0, 0, 0]


def test_without_times_a_history_is_one_basket():
    histories = Histories.from_links(np.array([1, 0, 1]), np.array([0, 1, 2]), (2, 3))
    assert histories.baskets.tolist() == [0, 1, 1]


def test_taking_users_and_links():
    taken = small().take(np.array([2, 1, 0]))
    assert taken.sizes.tolist() == [2, 0, 4]
    assert taken.items.tolist() == [1, 0, 2, 3, 3, 4]
    assert taken.where(taken.basket_ages > 0).items.tolist() == [2, 3]


def test_the_matrix_sums_repeats_and_leaves_the_order_alone():
    histories = small()
    assert histories.matrix().toarray()[0].tolist() == [0, 0, 1, 2, 1]
    assert histories.items.tolist() == [2, 3, 3, 4, 1, 0]
