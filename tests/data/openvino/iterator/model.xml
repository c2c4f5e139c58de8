<?xml version="1.0"?>
<net name="iterator" version="11">
	<layers>
		<layer id="0" name="x" type="Parameter" version="opset1">
			<data shape="4,2" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="x">
					<dim>4</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="start" type="Parameter" version="opset1">
			<data shape="1,2" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="start">
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="scan" type="TensorIterator" version="opset1">
			<port_map>
				<input axis="0" external_port_id="0" internal_layer_id="0" start="-1" end="0" stride="-1" part_size="1" />
				<input external_port_id="1" internal_layer_id="1" />
				<output external_port_id="2" internal_layer_id="3" />
				<output axis="0" external_port_id="3" internal_layer_id="3" start="-1" end="0" stride="-1" part_size="1" />
			</port_map>
			<back_edges>
				<edge from-layer="3" to-layer="1" />
			</back_edges>
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>2</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="total">
					<dim>1</dim>
					<dim>2</dim>
				</port>
				<port id="3" precision="FP32" names="sums">
					<dim>4</dim>
					<dim>2</dim>
				</port>
			</output>
			<body>
				<layers>
					<layer id="0" name="row" type="Parameter" version="opset1">
						<data shape="1,2" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="row">
								<dim>1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="before" type="Parameter" version="opset1">
						<data shape="1,2" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="before">
								<dim>1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="Add" type="Add" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>2</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>1</dim>
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32" names="after">
								<dim>1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="Result_46" type="Result" version="opset1" output_names="after">
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>2</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="2" to-port="0" />
					<edge from-layer="1" from-port="0" to-layer="2" to-port="1" />
					<edge from-layer="2" from-port="2" to-layer="3" to-port="0" />
				</edges>
				<rt_info />
			</body>
		</layer>
		<layer id="3" name="Result_48" type="Result" version="opset1" output_names="total">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</input>
		</layer>
		<layer id="4" name="Result_49" type="Result" version="opset1" output_names="sums">
			<input>
				<port id="0" precision="FP32">
					<dim>4</dim>
					<dim>2</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="2" to-port="0" />
		<edge from-layer="1" from-port="0" to-layer="2" to-port="1" />
		<edge from-layer="2" from-port="2" to-layer="3" to-port="0" />
		<edge from-layer="2" from-port="3" to-layer="4" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
	</rt_info>
</net>
