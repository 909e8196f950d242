import pytest

from canship.core.errors import InvalidInputError
from tests.support.plant import get_schedule


def test_safety_stock_comes_from_stock_rows_then_item_sites_then_items(create_plant):
    plant = create_plant(
        sites="site; A; B; C; D",
        items="sku,safety_stock; V,20",
        item_sites="sku,site,safety_stock; V,A,30; V,B,30; V,C,; V,D,0",
        stock="site,sku,on_hand,safety_stock; A,V,40,0; A,V,10,; B,V,50,; C,V,50,; D,V,50,",
    )
    assert [plant.get_atp("V", site=site) for site in "ABCD"] == [[50], [20], [30], [50]]
    plant.put_master(items="sku,safety_stock; V,45")
    assert plant.get_atp("V", site="C") == [5]


@pytest.mark.parametrize(
    ("columns", "expected_atp"),
    [
        *((columns, [4, 5]) for columns in ("pc,", "EA,", "Nos,", "Stk.,", "kg,false", ",false")),
        *((columns, [4.5, 6.25]) for columns in ("kg,", "m,", "pc,true", ",")),
    ],
)
def test_indivisible_item_is_available_in_whole_units(create_plant, columns, expected_atp):
    plant = create_plant(
        items=f"sku,unit,divisible; V,{columns}",
        stock="sku,on_hand; V,3.75; V,0.75",
        receipts="sku,quantity,due_on; V,1.75,@2",
    )
    assert plant.get_atp("V", 2) == expected_atp


def test_expiry_leaves_whole_units_of_an_indivisible_item(create_plant):
    plant = create_plant(items="sku,unit; V,pc", stock="sku,on_hand,expires_on; V,2.5,@1; V,1.5,")
    assert plant.get_atp("V", 2) == [4, 1]


def test_fraction_of_an_indivisible_item_is_refused(create_plant):
    plant = create_plant(
        items="sku,unit; V,pc", units="sku,unit,base_quantity; V,box,6", stock="sku,on_hand; V,9"
    )
    assert get_schedule(plant.check_line("V=0.5:box")) == {1: 3}
    for line in ("V=1.5", "V=0.25:box"):
        with pytest.raises(InvalidInputError, match=r"Line 1: .*whole base units, and this is 1.5"):
            plant.check_line(line)


def test_kit_has_no_stock_or_receipts_of_its_own(create_plant):
    plant = create_plant(
        items="sku,stocked,safety_stock; SET,false,2",
        bom="parent_sku,component_sku,quantity; SET,LAMP,1",
        stock="sku,on_hand; SET,9",
        receipts="sku,quantity,due_on; SET,5,@1",
    )
    (site,) = plant.call_rpc("GetAvailability", sku="SET", days=1).sites
    assert (site.on_hand, site.safety_stock, site.days[0].available) == ("0", "0", "0")


def test_kit_is_available_as_far_as_its_components_are(create_plant):
    plant = create_plant(
        items="sku,stocked; SET,false; PAIR,false; LABOR,false",
        bom="parent_sku,component_sku,quantity; SET,BULB,1; SET,PAIR,1; SET,LAMP,1; SET,LABOR,1;"
        "PAIR,BULB,2",
        stock="sku,on_hand; LAMP,4; BULB,8",
        receipts="sku,quantity,due_on; BULB,50,@2",
    )
    assert plant.get_atp("SET", 2) == [2, 4]
    plant.hold_order("SET=1")
    assert plant.get_atp("SET", 2) == [1, 3]


def test_reference_links_a_work_order_to_the_components_of_its_phantom(create_plant):
    plant = create_plant(
        items="sku,stocked; SUB,false",
        bom="parent_sku,component_sku,quantity; TOP,SUB,1; SUB,PIN,2",
        stock="sku,on_hand; PIN,8",
        receipts="sku,quantity,due_on,reference; TOP,10,@2,WO1",
        demand="sku,quantity,due_on,reference; PIN,20,@1,WO1",
    )
    assert plant.get_atp("TOP", 2) == [0, 4]


def test_shortage_of_a_batch_component_limits_a_work_order_by_its_base_quantity(create_plant):
    plant = create_plant(
        bom="parent_sku,component_sku,quantity,base_quantity; ROD,BAR,1,6",
        stock="sku,on_hand; BAR,1",
        receipts="sku,quantity,due_on,reference; ROD,24,@2,WO1",
        demand="sku,quantity,due_on,reference; BAR,2,@1,WO1",  # Two more are already issued.
    )
    assert plant.get_atp("ROD", 2) == [0, 18]
